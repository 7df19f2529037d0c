package capture

const captureInvalidated = 901

// DriverError is a CUresult other than success.
type DriverError struct {
	Code    int
	Message string
}

func (e DriverError) Error() string { return e.Message }

// ContextGone reports that the driver has shut down, or the context was destroyed.
func (e DriverError) ContextGone() bool {
	const notInitialized, deinitialized, invalidContext, invalidHandle, contextDestroyed = 3, 4, 201, 400, 709
	switch e.Code {
	case notInitialized, deinitialized, invalidContext, invalidHandle, contextDestroyed:
		return true
	}
	return false
}

// DeviceFault reports an error after which the context runs nothing more.
func (e DriverError) DeviceFault() bool {
	const (
		eccUncorrectable, nvlinkUncorrectable, contained = 214, 220, 226
		illegalAddress, launchTimeout, assertion         = 700, 702, 710
		hardwareStackError, launchFailed, tensorLeak     = 714, 719, 721
		mpsClientTerminated, externalDevice, unknown     = 810, 911, 999
	)
	switch e.Code {
	case eccUncorrectable, nvlinkUncorrectable, contained, illegalAddress, launchTimeout, assertion,
		tensorLeak, mpsClientTerminated, externalDevice, unknown:
		return true
	}
	return e.Code >= hardwareStackError && e.Code <= launchFailed
}
