package master

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/installer/installer/internal/vip"
)

const (
	configMaps = "/api/v1/namespaces/" + vip.ConfigMapNamespace + "/configmaps"
	// maxBytes bounds one answer or one whole watch. A ConfigMap holds at most 1 MiB.
	maxBytes = 4 << 20
)

type configMap struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Data map[string]string `json:"data"`
}

// supersedes is false when the order is not known, which costs only a fresh read.
func (m configMap) supersedes(old configMap) bool {
	a, errA := strconv.ParseUint(m.Metadata.ResourceVersion, 10, 64)
	b, errB := strconv.ParseUint(old.Metadata.ResourceVersion, 10, 64)
	return errA == nil && errB == nil && a > b
}

// Follow passes the ConfigMap's value to deliver, now and on each change,
// until the watch ends; nil means that it ended in the ordinary way.
//
// It starts from a consistent read, which is the truth even if a restore has
// lowered the revision. The watch may be served from a lagging cache, so an
// event that is not newer is never delivered: it causes another such read.
func (c *Client) Follow(ctx context.Context, deliver func(value []byte)) error {
	current, err := c.read(ctx)
	if err != nil {
		return err
	}
	deliver([]byte(current.Data[vip.ConfigMapKey]))

	// The spread keeps a cluster's workers from coming back together.
	seconds := 300 + rand.IntN(300)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+requestTimeout)
	defer cancel()
	body, err := c.open(ctx, fmt.Sprintf("%s?watch=true&fieldSelector=metadata.name%%3D%s&timeoutSeconds=%d",
		configMaps, vip.ConfigMapName, seconds))
	if err != nil {
		return err
	}
	defer body.Close()

	events := json.NewDecoder(io.LimitReader(body, maxBytes))
	for {
		var event struct {
			Type   string    `json:"type"`
			Object configMap `json:"object"`
		}
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("the watch broke: %w", err)
		case event.Type == "ERROR":
			return errors.New("the API server ended the watch with an error")
		case event.Type != "ADDED" && event.Type != "MODIFIED",
			event.Object.Metadata.ResourceVersion == current.Metadata.ResourceVersion:
			continue
		case event.Object.supersedes(current):
			current = event.Object
		default:
			if current, err = c.read(ctx); err != nil {
				return err
			}
		}
		deliver([]byte(current.Data[vip.ConfigMapKey]))
	}
}

func (c *Client) read(ctx context.Context) (configMap, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	var m configMap
	body, err := c.open(ctx, configMaps+"/"+vip.ConfigMapName)
	if err != nil {
		return m, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxBytes))
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	return m, err
}

func (c *Client) open(ctx context.Context, path string) (io.ReadCloser, error) {
	resp, err := c.get(ctx, path)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	resp.Body.Close()
	return nil, fmt.Errorf("the API answered %d for the ConfigMap %s/%s: if this lasts, run installer apply to restore it and its Role",
		resp.StatusCode, vip.ConfigMapNamespace, vip.ConfigMapName)
}
