package main

// #include "front/bridge.h"
import "C"

import (
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/watchdog"
)

//export collwatchGoOfferStore
func collwatchGoOfferStore(address *C.char) C.int {
	return call(func(*watchdog.Engine) error {
		cluster.OfferTCPStore(C.GoString(address))
		return nil
	})
}
