package migrations

// Load reads the migrations of a release that the tests make up.
var Load = load

// Apply is Up for such a release.
var Apply = apply
