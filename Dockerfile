FROM golang:1.26.8-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /canaryq ./cmd/canaryq

# Alpine has a shell for command handlers, wget for health checks, and CA certificates.
FROM alpine:3.23.4
COPY --from=build /canaryq /usr/local/bin/canaryq
USER 65534:65534
ENV CANARYQ_HTTP_ADDRESS=0.0.0.0:9464
EXPOSE 9464 9470
ENTRYPOINT ["canaryq"]
CMD ["worker"]
