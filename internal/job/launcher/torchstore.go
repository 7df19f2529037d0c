package launcher

import (
	"net"
	"strconv"
	"strings"
)

// agentStore is the address of the TCPStore that torchrun keeps for its workers, or empty. MASTER_ADDR
// alone does not say that there is one, nor that it is up.
func (env environment) agentStore() string {
	host, port := strings.Trim(env("MASTER_ADDR"), "[]"), env.number("MASTER_PORT")
	if env("TORCHELASTIC_USE_AGENT_STORE") != "True" || host == "" || port <= 0 {
		return ""
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// torchUsesTLS reports whether PyTorch's variables turn it on for its stores.
func (env environment) torchUsesTLS() bool {
	const prefix = "TORCH_TCPSTORE_TLS_"
	return env(prefix+"CERT")+env(prefix+"PSK")+env(prefix+"PSK_FILE") != "" || env(prefix+"REQUIRE") == "1"
}

// hosts is how many the job has, or 0 if the innermost launcher does not say.
func (env environment) hosts() int {
	switch {
	case env.number("GROUP_WORLD_SIZE") > 0:
		return env.number("GROUP_WORLD_SIZE")
	case env.number("WORLD_SIZE") > 0 && env("WORLD_SIZE") == env("LOCAL_WORLD_SIZE"):
		return 1
	case env.number("SLURM_STEP_NUM_NODES") > 1:
		return env.number("SLURM_STEP_NUM_NODES")
	}
	return 0
}

// IsLoopback reports whether a host's name or address is one that every host has.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
