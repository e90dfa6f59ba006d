package bucket

import (
	"context"
	"io"
)

func (p *publisher) Write(ctx context.Context, plainKey string, data io.WriterTo) error {
	key, err := p.plain.keyOf(plainKey)
	if err != nil {
		return err
	}
	body := uploadOf(nil)
	defer body.close()
	if _, err := data.WriteTo(body); err != nil {
		return err
	}
	if err := p.checkStage(ctx); err != nil {
		return err
	}
	_, err = p.put(ctx, key, body, Condition{})
	return err
}

// Retain has nothing to do: an object is durable once it is visible.
func (*publisher) Retain(string) {}
