package migrations

// Load reads the migrations of a release that the tests make up.
var Load = load
