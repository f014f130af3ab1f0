module local/my-transform

go 1.24

require weir v0.0.0

// `runtime transform build` writes the SDK there.
replace weir => ./.weir/sdk
