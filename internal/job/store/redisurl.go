package store

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/collwatch/collwatch/internal/job/store/folder"
)

const (
	networkTimeout = 3 * time.Second
	maxCAFile      = 4 << 20
	bufferSize     = 4 << 10
)

// hostName keeps out what url.Parse would let pass for one, such as "host,password=...".
var hostName = regexp.MustCompile(`^[\pL\d._:%-]+$`)

// silenceClient keeps go-redis from writing to the host's stderr.
var silenceClient = sync.OnceFunc(logging.Disable)

// parseRedis never quotes the URL, nor an error that does, since it may hold a password.
func parseRedis(setting string, getenv func(string) string) (Opener, error) {
	address, err := url.Parse(setting)
	// An unescaped /, ? or # in a password moves the rest of it out of the user part.
	if err != nil || !hostName.MatchString(address.Hostname()) || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
		return nil, errors.New("COLLWATCH_STORE: the URL cannot be read; write redis://[[user]:password@]host[:port][/database], and percent-encode the password")
	}
	options, err := redis.ParseURL(setting)
	if err != nil {
		return nil, errors.New("COLLWATCH_STORE: the URL's database is not a number, or it has an unknown option")
	}
	options.Password = cmp.Or(options.Password, getenv("COLLWATCH_STORE_PASSWORD"))
	if err := trust(options, getenv("COLLWATCH_STORE_CA")); err != nil {
		return nil, fmt.Errorf("COLLWATCH_STORE_CA: %w", err)
	}
	tune(options)
	name := address.Scheme + "://" + options.Addr
	return func() Store {
		silenceClient()
		own := *options
		return server{redis.NewClient(&own), redis.NewScript(writeScript), name}
	}, nil
}

func trust(options *redis.Options, caFile string) error {
	if caFile == "" {
		return nil
	}
	if options.TLSConfig == nil {
		return errors.New("it is set, but COLLWATCH_STORE does not use TLS; write rediss://")
	}
	certificates, _, err := folder.ReadFile(caFile, maxCAFile)
	if err != nil {
		return err
	}
	options.TLSConfig.RootCAs = x509.NewCertPool()
	if !options.TLSConfig.RootCAs.AppendCertsFromPEM(certificates) {
		return fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return nil
}

// tune makes the client small and quiet: a job has thousands of them.
func tune(options *redis.Options) {
	options.DialTimeout = cmp.Or(options.DialTimeout, networkTimeout)
	options.ReadTimeout = cmp.Or(options.ReadTimeout, networkTimeout)
	options.ContextTimeoutEnabled = true
	options.MaxRetries, options.DialerRetries = 1, 1
	options.PoolSize = 4
	options.ReadBufferSize, options.WriteBufferSize = bufferSize, bufferSize
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}
