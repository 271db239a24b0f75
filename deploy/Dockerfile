# One static program for every role. From the repository's root:
#   docker build -f deploy/Dockerfile -t chunkline .
ARG GO_IMAGE=golang:1.26.8-alpine

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
ARG VERSION
# No `go mod download`: it would also fetch the test servers, which are most of go.mod.
RUN CGO_ENABLED=0 go build -ldflags "-s -w -X main.version=${VERSION}" -o /out/usr/local/bin/chunkline ./cmd/chunkline \
 && mkdir -p /out/etc/ssl/certs /out/tmp /state \
 && chmod 1777 /out/tmp \
 && cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/

FROM scratch
COPY --from=build /out/ /
# A new volume takes its owner from the directory that it covers.
COPY --from=build --chown=65532:65532 /state /var/lib/chunkline
ENV PATH=/usr/local/bin XDG_STATE_HOME=/var/lib/chunkline
USER 65532:65532
ENTRYPOINT ["chunkline"]
CMD ["--help"]
