package healthcheck

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/zksidecar/zksidecar/base/process"
)

// maxOutput is how much of a probe's output is kept.
const maxOutput = 512

func probeCommand(ctx context.Context, c Check) (string, error) {
	var output limitedBuffer
	cmd := exec.Command("/bin/sh", "-c", c.command)
	cmd.Stdout, cmd.Stderr = &output, &output
	child, err := process.Start(cmd)
	if err != nil {
		return "", err
	}
	select {
	case <-child.Done():
	case <-ctx.Done():
	}
	// Even a command that has finished may have left something running.
	if status := child.Kill(); status != 0 {
		return "", errors.New(clip(fmt.Sprintf("exit status %d %s", status, output)))
	}
	return clip(string(output)), nil
}

// limitedBuffer keeps the start of what is written to it.
type limitedBuffer []byte

func (h *limitedBuffer) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxOutput-len(*h))]...)
	return len(p), nil
}

// clip makes one short line of a probe's output.
func clip(output string) string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(output[:min(len(output), maxOutput)], "")), " ")
}
