package config

import _ "embed" // for schema.json

//go:embed schema.json
var schema string

// Schema returns the JSON Schema of a Config. `make generate` derives it from the types in this package.
func Schema() string { return schema }
