package core

import (
	"errors"
	"fmt"
)

// Status is a collwatchStatus.
type Status int

// The statuses that Go code returns. The numbers are those of the C ABI.
const (
	Success         Status = 0
	InvalidArgument Status = 1
	InvalidHandle   Status = 2
	InvalidUsage    Status = 3
	InvalidSetting  Status = 4
	NotInitialized  Status = 5
	Unavailable     Status = 6
	CudaError       Status = 7
	OutOfTime       Status = 8
	Stalled         Status = 9
	PendingWork     Status = 10
	GroupFailed     Status = 11
	CommTaken       Status = 13
	InternalError   Status = 15
)

type statusError struct {
	error
	status Status
}

func (e statusError) Unwrap() error { return e.error }

// Errorf makes an error that carries a status.
func Errorf(status Status, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

// StatusOf returns the status that err carries.
func StatusOf(err error) Status {
	if err == nil {
		return Success
	}
	if carrier, ok := errors.AsType[statusError](err); ok {
		return carrier.status
	}
	return InternalError
}
