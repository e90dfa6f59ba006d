package engine

import "context"

// RemovePyramid brings the levels above an array up to date, and makes them ordinary arrays. It returns their paths.
func (e *Engine) RemovePyramid(ctx context.Context, path string) (levels []string, _ error) {
	err := e.whenComplete(ctx, func() (err error) {
		if levels, err = e.compactor.RemovePyramid(ctx, path); err != nil {
			return err
		}
		return e.publish(ctx)
	})
	return levels, err
}
