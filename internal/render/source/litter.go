package source

import (
	"path"
	"strings"
)

// isLitter reports whether a file or directory is left out by default, by its name or its slash-separated path.
func isLitter(rel string) bool {
	name := path.Base(rel)
	switch name {
	case ".git", "__pycache__", ".venv", ".DS_Store", "__MACOSX", "Thumbs.db", "Kptfile", ignoreFile:
		return true
	}
	ext := path.Ext(name)
	vim := name[0] == '.' && (ext == ".swp" || ext == ".swo" || ext == ".swn" || ext == ".swx")
	emacs := strings.HasPrefix(name, ".#") || len(name) > 2 && name[0] == '#' && name[len(name)-1] == '#'
	// Many packages are published with their authors' leavings, which are then the same on every machine.
	return vim || emacs || strings.HasSuffix(name, "~") ||
		(isOfEditorOrTool(name) || isOfDesktop(name)) && !strings.Contains(rel, "node_modules/")
}

func isOfEditorOrTool(name string) bool {
	switch name {
	case ".idea", ".vscode", ".vs", ".fleet", ".zed", ".history", ".ropeproject", ".ipynb_checkpoints",
		".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".coverage",
		".nyc_output", ".turbo", ".eslintcache", ".parcel-cache":
		return true
	}
	return strings.HasSuffix(name, ".iml") || strings.HasSuffix(name, ".sublime-workspace")
}

// isOfDesktop knows what macOS, Windows and Linux desktops put into a folder, and the locks of office programs.
func isOfDesktop(name string) bool {
	switch name {
	case ".AppleDouble", ".LSOverride", ".Spotlight-V100", ".Trashes", ".fseventsd", ".TemporaryItems", "Icon\r",
		"desktop.ini", "Desktop.ini", "thumbs.db", "ehthumbs.db", "$RECYCLE.BIN", ".directory":
		return true
	}
	return strings.HasPrefix(name, "._") || strings.HasPrefix(name, ".Trash-") || strings.HasPrefix(name, "~$") ||
		strings.HasPrefix(name, ".~lock.") || strings.HasSuffix(name, ":Zone.Identifier")
}
