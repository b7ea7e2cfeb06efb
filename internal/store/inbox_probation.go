package store

import (
	"context"

	"github.com/lib/pq"
)

// Probation is a note that a process is about to try a job.
type Probation struct {
	// Candidates are the job's messages.
	Candidates []Candidate
	// The results: the first id that the inbox does not know, and how many processes
	// have now started on it. They are zero if all are known.
	ID     string
	Starts int
}

// StartProbation writes the notes for one process.
func (in *Inbox) StartProbation(ctx context.Context, handler int32, process int64, notes []*Probation) error {
	var numbers pq.Int32Array
	var ids, variants pq.StringArray
	var fingerprints pq.Int64Array
	for i, note := range notes {
		for _, m := range note.Candidates {
			numbers, ids = append(numbers, int32(i)), append(ids, m.ID)
			variants, fingerprints = append(variants, m.Fingerprint.Variant(m.ID)), append(fingerprints, int64(m.Fingerprint))
		}
	}
	return in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		var rows []struct {
			Note, Starts int
			ID           string
		}
		err := tx.SelectContext(ctx, &rows, in.db.sql(`
			WITH first AS (
				SELECT DISTINCT ON (note) note, id FROM (
					SELECT note, n, CASE WHEN `+compared+` <> 'd' THEN variant ELSE id END AS id
					FROM unnest($2::integer[], $3::text[], $5::text[], $6::bigint[]) WITH ORDINALITY AS m (note, id, variant, fingerprint, n)) m
				WHERE (SELECT true FROM {schema}.inbox i WHERE i.message_id = m.id AND i.handler_id = $1) IS NULL ORDER BY note, n),
			noted AS (
				INSERT INTO {schema}.inbox_probation AS p (handler_id, message_id, starts, process)
				SELECT $1, id, 1, $4 FROM first GROUP BY id ORDER BY id
				ON CONFLICT (handler_id, message_id) DO UPDATE
				SET starts = p.starts + (p.process <> $4)::integer, process = $4, started_at = now()
				RETURNING message_id, starts)
			SELECT note, id, starts FROM first JOIN noted ON message_id = id`), handler, numbers, ids, process, variants, fingerprints)
		for _, row := range rows {
			notes[row.Note].ID, notes[row.Note].Starts = row.ID, row.Starts
		}
		return err
	})
}

// EndProbation notes that the process has outlived the messages.
func (in *Inbox) EndProbation(ctx context.Context, handler int32, ids []string) error {
	_, err := in.db.exec(ctx, `DELETE FROM {schema}.inbox_probation WHERE handler_id = $1 AND message_id = ANY ($2)`, handler, pq.StringArray(ids))
	return err
}
