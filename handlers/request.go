package handlers

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
)

const (
	maxBodyBytes = 4096
	maxQuantity  = 1_000_000
	exampleBody  = `{"productId":"P-001","quantity":1}`
)

var idempotencyKey = regexp.MustCompile(`^[ -~]{0,255}$`)

type orderRequest struct {
	ProductID string `json:"productId"`
	Quantity  int64  `json:"quantity"`
	key       string // empty when the client sent none
}

func readOrderRequest(r *http.Request) (orderRequest, error) {
	req := orderRequest{Quantity: 1, key: r.Header.Get("Idempotency-Key")}
	if err := decodeBody(r.Body, &req, "an order", exampleBody); err != nil {
		return req, err
	}
	switch {
	case !productID.MatchString(req.ProductID):
		return req, refuse(http.StatusBadRequest, "productId is required, and is %s", productIDRule)
	case req.Quantity < 1 || req.Quantity > maxQuantity:
		return req, refuse(http.StatusBadRequest, "quantity must be from 1 to %d", maxQuantity)
	case !idempotencyKey.MatchString(req.key):
		return req, refuse(http.StatusBadRequest, "Idempotency-Key must be up to 255 printable ASCII characters, such as a UUID")
	}
	return req, nil
}

// decodeBody takes one JSON object with known fields, and nothing after it.
func decodeBody[T any](body io.Reader, req *T, what, example string) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(req)
	if err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = errors.New("more follows the first value")
		}
	}
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return refuse(http.StatusRequestEntityTooLarge, "the body is over %d bytes", maxBodyBytes)
	}
	problem := strings.TrimPrefix(err.Error(), "json: ")
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		problem = strings.TrimSpace(mismatch.Field + " cannot be the JSON " + mismatch.Value)
	} else if errors.Is(err, io.EOF) {
		problem = "it is empty"
	}
	return refuse(http.StatusBadRequest, "the body is not %s (%s): send one such as %s", what, problem, example)
}
