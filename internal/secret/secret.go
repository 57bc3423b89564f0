// Package secret reads settings whose values are in files.
package secret

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// Suffix, after a setting's name, names a file that holds its value.
	Suffix = "_FILE"
	// largestFile is far above real use, and stops a path to a device or a dump.
	largestFile = 4 << 20
)

// Variable returns a variable's value, or what is in the file that NAME_FILE names.
func Variable(name string) (string, error) {
	value, path := strings.TrimSpace(os.Getenv(name)), strings.TrimSpace(os.Getenv(name+Suffix))
	switch {
	case path == "":
		return value, nil
	case value != "":
		return "", fmt.Errorf("set %s or %s, not both", name, name+Suffix)
	default:
		return Read(name+Suffix, path)
	}
}

// Read reads the file that a setting names. Its errors leave out the
// path, which may be the secret itself, put there by mistake.
func Read(setting, path string) (string, error) {
	text, err := ReadText(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the file that %s names: %w", setting, err)
	}
	// Taken for no setting, an empty file would silently turn off a signature or a channel.
	text = strings.TrimSpace(text)
	if text == "" {
		return "", fmt.Errorf("the file that %s names is empty", setting)
	}
	return text, nil
}

// ReadText reads UTF-8 or UTF-16, and drops a byte order mark.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), largestFile+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	} else if len(text) > largestFile {
		err = errors.New("it is larger than 4 MiB")
	}
	return string(text), err
}
