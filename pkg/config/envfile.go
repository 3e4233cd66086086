package config

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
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

// envValue reads what follows "=", and says how many of the following lines it took.
func envValue(rest string, following []string) (value string, more int, err error) {
	start := strings.TrimLeft(rest, " \t")
	if start == "" || start[0] != '"' && start[0] != '\'' {
		value, _, _ = strings.Cut(rest, " #")
		value, _, _ = strings.Cut(value, "\t#")
		return strings.TrimSpace(value), 0, nil
	}
	const escapes, escaped = "nrt\"\\$", "\n\r\t\"\\$"
	var b strings.Builder
	quote, line := start[0], start[1:]
	for {
		for i := 0; i < len(line); i++ {
			switch c := line[i]; {
			case c == quote:
				if tail := strings.TrimSpace(line[i+1:]); tail != "" && tail[0] != '#' {
					return "", more,
						errors.New("text follows the closing quote; put the whole value in one pair of quotes")
				}
				return b.String(), more, nil
			case c == '\\' && quote == '"' && i+1 < len(line) && strings.IndexByte(escapes, line[i+1]) >= 0:
				i++
				b.WriteByte(escaped[strings.IndexByte(escapes, line[i])])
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
