// Package source decides which files go into an archive, with which mode, and
// hashes them. It knows nothing of zips or of Fission.
//
// A Root confines all reading to one directory tree and remembers what it has
// listed and read, so that archives which share files share the work.
// Root.Select turns a Spec into a Tree of paths; Tree.Scan reads them.
//
// The result depends only on paths and contents: never on owners, times, modes
// on disk, the order of a directory, or where the tree is checked out.
//
// # The content hash
//
// A content hash is "v1:" and the SHA-256, in lower-case hex, of a text. For a
// tree that becomes a zip, the text is the line
//
//	fission-krm content v1 zip
//
// and then, for each file in byte order of its slash-separated path, the line
//
//	<644 or 755> <SHA-256 of the file, hex> <length of the path in bytes> <path>
//
// For a file that is delivered as it is, the text is
//
//	fission-krm content v1 raw
//	<SHA-256 of the file, hex>
//
// Every line ends in one LF. Package names are made from this hash, so version
// 1 never changes.
package source

// Limits on one archive. Past any of them Select fails before it reads a file.
const (
	MaxFiles = 200_000
	MaxSize  = 2 << 30 // bytes before compression; Fission unpacks no larger OCI image
	MaxDepth = 100
)

// MaxTextSize limits what ReadFile returns: configs, locks, specs, env files and ignore files.
const MaxTextSize = 64 << 20
