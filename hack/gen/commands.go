package main

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/fission-krm/fission-krm/internal/cli"
)

// commandReference returns the part of the reference that has each command's help.
func commandReference() []byte {
	root := cli.Commands()
	page := bytes.NewBufferString("# Reference\n\n`make generate` writes this page from the code. It has " +
		"[the commands](#commands), [every field of a config](#config), and [the rules](#rules) that the other pages " +
		"leave out, which come from `hack/gen/rules.md`.\n\n## Commands\n\n" + cli.Conventions + "\n")
	for _, cmd := range root.Commands() {
		if cmd.Hidden {
			continue
		}
		fmt.Fprintf(page, "\n### %s\n\n```\n%s\n\n%s\n", cmd.Name(), cmd.UseLine(), cmp.Or(cmd.Long, cmd.Short+"."))
		for _, part := range []string{cmd.Example, cmd.Flags().FlagUsages()} {
			if part != "" {
				fmt.Fprintf(page, "\n%s\n", strings.TrimRight(part, "\n"))
			}
		}
		page.WriteString("```\n")
	}
	return page.Bytes()
}
