package config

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
	// fileSuffix, after a setting's name, names a file that holds its value.
	fileSuffix = "_FILE"
	// largestFile is far above real use, and stops a path to a device or a dump.
	largestFile = 4 << 20
)

// Variable returns a variable's value, or what is in the file that NAME_FILE names.
func Variable(name string) (string, error) {
	value, path := strings.TrimSpace(os.Getenv(name)), strings.TrimSpace(os.Getenv(name+fileSuffix))
	switch {
	case path == "":
		return value, nil
	case value != "":
		return "", fmt.Errorf("set %s or %s, not both", name, name+fileSuffix)
	default:
		return readSecret(name+fileSuffix, path)
	}
}

// readSecret reads the file that a setting names. Its errors leave out the
// path, which may be the secret itself, put there by mistake.
func readSecret(setting, path string) (string, error) {
	text, err := readText(path)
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

func readText(path string) (string, error) {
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
