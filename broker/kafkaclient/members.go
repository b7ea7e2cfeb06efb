package kafkaclient

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/IBM/sarama"
)

// A member tells its group which database it works on. A restored copy of a database has
// the same handlers, and so joins the same groups.
const databaseMark = "tailrace database="

// MemberData is the user data of a member whose database is in an era.
func MemberData(serverEra int64) []byte {
	return fmt.Appendf(nil, "%s%x", databaseMark, uint64(serverEra))
}

// DatabaseOf returns a name for a member's database, or "" if it stores no positions.
func DatabaseOf(userData []byte) string {
	if name, marked := bytes.CutPrefix(userData, []byte(databaseMark)); marked {
		return string(name)
	}
	return ""
}

// Members is the hosts of a group's members by their database, as [DatabaseOf] names it.
type Members map[string][]string

// Databases returns the hosts of each database that is known.
func (m Members) Databases() (hosts [][]string) {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if name != "" {
			hosts = append(hosts, m[name])
		}
	}
	return hosts
}

// Members describes groups. One that is rebalancing has none.
func (c *Client) Members(ctx context.Context, groups ...string) (map[string]Members, error) {
	all := map[string]Members{}
	err := c.WithAdmin(ctx, func(_ sarama.Client, admin sarama.ClusterAdmin) error {
		described, err := admin.DescribeConsumerGroups(groups)
		for _, group := range described {
			members := Members{}
			for _, member := range group.Members {
				if metadata, err := member.GetMemberMetadata(); err == nil && metadata != nil {
					name := DatabaseOf(metadata.UserData)
					members[name] = slices.Compact(slices.Sorted(slices.Values(append(members[name], strings.TrimPrefix(member.ClientHost, "/")))))
				}
			}
			all[group.GroupId] = members
		}
		return err
	})
	return all, err
}
