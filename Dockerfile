FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/ ./cmd/tailrace ./cmd/orders

# Alpine rather than scratch, for its wget: the health check needs an HTTP client.
FROM alpine:3.22
COPY --from=build /out/ /usr/local/bin/
USER 65534:65534
# For the example order service, set the entry point to "orders".
ENTRYPOINT ["tailrace"]
