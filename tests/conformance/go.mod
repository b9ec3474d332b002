module evpack/conformance

go 1.19

require (
	github.com/klauspost/compress v1.17.4
	golang.org/x/mod v0.20.0
	google.golang.org/protobuf v1.33.0
)
