package store

import (
	"context"
	"errors"
	"slices"
)

// The server's codes, under its own names for them.
const (
	featureNotSupported          = "0A000"
	readOnlySQLTransaction       = "25006"
	inFailedSQLTransaction       = "25P02"
	invalidSchemaName            = "3F000"
	deadlockDetected             = "40P01"
	insufficientPrivilege        = "42501"
	undefinedColumn              = "42703"
	undefinedFunction            = "42883"
	undefinedTable               = "42P01"
	configurationLimitExceeded   = "53400"
	objectNotInPrerequisiteState = "55000"
	lockNotAvailable             = "55P03"
)

// maxErrorBytes bounds a stored error text.
const maxErrorBytes = 4096

// SQLState returns the server's code for err, whichever driver made it, or "".
func SQLState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// Transient reports whether err says nothing about the statement: it comes from the
// network, the server's state or a conflict, so the same statement may succeed later.
func Transient(err error) bool {
	code := SQLState(err)
	return code == "" || slices.Contains([]string{"08", "0A", "25", "28", "3D", "40", "53", "55", "57", "58"}, code[:2])
}

// Misconfigured reports whether err comes from a missing right or object, which
// waiting will not fix.
func Misconfigured(err error) bool {
	switch SQLState(err) {
	case insufficientPrivilege, invalidSchemaName, undefinedTable, undefinedColumn, undefinedFunction:
		return true
	}
	return false
}

// TimedOut reports whether err comes from a context's deadline or the server's timeout.
func TimedOut(err error) bool {
	const queryCanceled = "57014"
	return errors.Is(err, context.DeadlineExceeded) || SQLState(err) == queryCanceled
}
