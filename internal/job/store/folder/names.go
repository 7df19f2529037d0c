package folder

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"strconv"
	"strings"
)

const (
	maxReadable  = 48
	digestDigits = 16
)

// SafeName turns any text into a short, harmless part of a file name.
func SafeName(text string) string {
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, text)
	if safe == "" {
		return "_"
	}
	return safe[:min(len(safe), maxReadable)]
}

// JobKey names one attempt of a job in paths and in Redis keys.
func JobKey(job, attempt string) string {
	sum := sha256.Sum256([]byte(job + "\x00" + attempt))
	return SafeName(job) + "." + hex.EncodeToString(sum[:digestDigits/2])
}

// UserJobKey is a JobKey for a folder in which other users may run jobs of the same name.
func UserJobKey(job, attempt string) string {
	return JobKey(job, attempt+"\x00"+strconv.Itoa(os.Geteuid()))
}

// isJobKey tells collwatch's folders from whatever else a chosen root holds.
func isJobKey(name string) bool {
	readable, digest, _ := strings.Cut(name, ".")
	_, err := hex.DecodeString(digest)
	return err == nil && len(digest) == digestDigits && readable == SafeName(readable)
}
