package header

import "strings"

// AdoptedScheme begins the source of an event that was a row of an adopted table.
const AdoptedScheme = "adopted:"

// RowID returns the id that an adopted row had in its own table. A serial id is only the
// end of its event's id, which no other table's events may have.
func RowID(eventID string) string {
	if strings.HasPrefix(eventID, AdoptedScheme) {
		return eventID[strings.LastIndexByte(eventID, ':')+1:]
	}
	return eventID
}
