package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Resolve returns the variables of envFile and then env. A nil value removes a variable.
func (v Variables) Resolve(root *source.Root) (map[string]*EnvValue, error) {
	if v.EnvFile.Text == "" {
		return v.Env, nil
	}
	p := v.EnvFile.Abs(root)
	data, err := root.ReadFile(p)
	if err != nil {
		return nil, err
	}
	resolved, err := parseEnvFile(root.Display(p), data)
	if err != nil {
		return nil, err
	}
	maps.Copy(resolved, v.Env)
	return resolved, nil
}

// parseEnvFile reads the syntax that shells and dotenv libraries share. Those
// libraries all expand $NAME, and a value must arrive as typed. No message
// repeats a value, which may be secret.
func parseEnvFile(name string, data []byte) (map[string]*EnvValue, error) {
	data, err := text.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if text.IsSOPSEncrypted(data) {
		return nil, fmt.Errorf("%s is encrypted with SOPS, which nothing here decrypts; "+
			"put the values in an encrypted "+
			"Secret manifest for your deployer to decrypt, and refer to them with secretKeyRef", name)
	}
	var problems diag.List
	vars := map[string]*EnvValue{}
	lines := strings.Split(string(data), "\n")
	for i := 0; i < len(lines) && len(problems) < 20; i++ {
		at := diag.Position{File: name, Line: i + 1}
		line := strings.TrimLeft(lines[i], " \t")
		if strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		key, rest, ok := strings.Cut(line, "=")
		words := strings.Fields(key)
		if len(words) == 2 && words[0] == "export" {
			words = words[1:]
		}
		if !ok || len(words) != 1 || fission.CheckVariable(words[0]) != nil {
			problems.Errorf(at, "expected NAME=value, with a name of letters, digits, underscores, "+
				"dashes and dots that Fission does not reserve")
			continue
		}
		value, more, err := envValue(rest, lines[i+1:])
		i += more
		problems.AddError(at, err)
		vars[words[0]] = &EnvValue{Value: value}
	}
	return vars, problems.Err()
}

// forKubernetes returns text as a container's env must have it, where $$ means $, and $(NAME) a variable.
// references holds the offset of each $ that is to start one of those.
func forKubernetes(value string, references []int) string {
	isAltered := func(i int) bool { // by Kubernetes, if it were left as it is
		return value[i] == '$' && i+1 < len(value) &&
			(value[i+1] == '$' || value[i+1] == '(' && !slices.Contains(references, i))
	}
	needsEscapes := false
	var escaped strings.Builder
	for i := range len(value) {
		needsEscapes = needsEscapes || isAltered(i)
		if value[i] == '$' && !slices.Contains(references, i) {
			escaped.WriteByte('$')
		}
		escaped.WriteByte(value[i])
	}
	if !needsEscapes { // the same text keeps the same names
		return value
	}
	return escaped.String()
}

// startsReference reports whether text has $( at an offset, and no $ before it.
func startsReference(text string, i int) bool {
	return strings.HasPrefix(text[i:], "$(") && !strings.HasSuffix(text[:i], "$")
}

// envValue reads what follows "=", and says how many of the following lines it took.
func envValue(rest string, following []string) (value string, more int, err error) {
	var references []int
	start := strings.TrimLeft(rest, " \t")
	if start == "" || start[0] != '"' && start[0] != '\'' {
		value, _, _ = strings.Cut(rest, " #")
		value, _, _ = strings.Cut(value, "\t#")
		value = strings.TrimSpace(value)
		for i := range len(value) {
			if startsReference(value, i) {
				references = append(references, i)
			}
		}
		return forKubernetes(value, references), 0, nil
	}
	const escapes, escaped = "nrt\"\\$", "\n\r\t\"\\$"
	var b strings.Builder
	quote, line := start[0], start[1:]
	for {
		for i := 0; i < len(line); i++ {
			c := line[i]
			switch {
			case c == quote:
				tail := strings.TrimSpace(line[i+1:])
				if tail != "" && tail[0] != '#' {
					return "", more,
						errors.New("text follows the closing quote; put the whole value in one pair of quotes")
				}
				return forKubernetes(b.String(), references), more, nil
			case c == '\\' && quote == '"' && i+1 < len(line) && strings.IndexByte(escapes, line[i+1]) >= 0:
				i++
				b.WriteByte(escaped[strings.IndexByte(escapes, line[i])])
			case quote == '"' && startsReference(line, i):
				references = append(references, b.Len())
				b.WriteByte(c)
			default:
				b.WriteByte(c)
			}
		}
		if more == len(following) {
			return "", more, errors.New("the quote is never closed")
		}
		b.WriteByte('\n')
		line = following[more]
		more++
	}
}
