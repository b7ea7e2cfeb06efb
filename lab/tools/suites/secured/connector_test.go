package secured

import (
	"context"
	"database/sql/driver"

	"github.com/lib/pq"
)

// rotating asks for the password each time that the pool opens a connection.
type rotating struct {
	settings pq.Config
	password func(context.Context) (string, error)
}

func (r rotating) Connect(ctx context.Context) (_ driver.Conn, err error) {
	if r.settings.Password, err = r.password(ctx); err != nil {
		return nil, err
	}
	connector, err := pq.NewConnectorConfig(r.settings)
	if err != nil {
		return nil, err
	}
	return connector.Connect(ctx)
}

func (rotating) Driver() driver.Driver { return &pq.Driver{} }
