package avro

import (
	"errors"
	"fmt"

	"github.com/twmb/avro"
)

// maxValuesPerByte keeps the work of decoding in step with a payload's size. Nulls and
// records take no bytes, so a few bytes could otherwise stand for billions of them.
const maxValuesPerByte = 32

var errTooDense = fmt.Errorf("one byte could stand for over %d values, as in an array of nulls or of empty records", maxValuesPerByte)

// cost is the least bytes that a type takes, and the values that it always has.
type cost struct{ bytes, values int }

// density has the cost of each named type so far, by its full name.
type density map[string]cost

func checkDensity(root *avro.SchemaNode) error { return density{}.check(root, "", 1) }

// check is for a type that can repeat or be left out. Each time, framing bytes come with it.
func (d density) check(node *avro.SchemaNode, namespace string, framing int) error {
	c, err := d.costOf(node, namespace)
	if err == nil && c.values > maxValuesPerByte*(c.bytes+framing) {
		return errTooDense
	}
	return err
}

func (d density) costOf(node *avro.SchemaNode, namespace string) (cost, error) {
	switch {
	case node.Type == "null":
		return cost{0, 1}, nil
	case node.Type == "fixed":
		d[fullName(node)] = cost{min(node.Size, 1), 1}
		return d[fullName(node)], nil
	case node.Type == "record" || node.Type == "error":
		return d.costOfRecord(node)
	case node.Items != nil:
		return cost{1, 1}, d.check(node.Items, namespace, 0)
	case node.Values != nil:
		return cost{1, 1}, d.check(node.Values, namespace, 1)
	}
	for i := range node.Branches {
		if err := d.check(&node.Branches[i], namespace, 1); err != nil {
			return cost{}, err
		}
	}
	for _, name := range []string{qualify(namespace, node.Type), node.Type} {
		if c, isNamed := d[name]; isNamed {
			return c, nil
		}
	}
	return cost{1, 1}, nil // also a record inside itself, which takes a union, an array or a map
}

func (d density) costOfRecord(node *avro.SchemaNode) (cost, error) {
	const most = 1 << 24 // records of records double their count at each level
	sum := cost{0, 1}
	for i := range node.Fields {
		c, err := d.costOf(&node.Fields[i].Type, node.Namespace)
		if err != nil {
			return sum, err
		}
		// A long name counts as more, because a record that is shown as JSON repeats it.
		if sum = (cost{sum.bytes + c.bytes, sum.values + c.values + len(node.Fields[i].Name)/32}); sum.values > most {
			return sum, errors.New("a record has over 16 million fields, with those of its records")
		}
	}
	d[fullName(node)] = sum
	return sum, nil
}
