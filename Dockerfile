# Unbuilt: no test builds this file. docs/install.md tells how to run it.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY third_party third_party
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags='-s -w' -o /millrace ./cmd/millrace

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tzdata && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/millrace millrace
COPY --from=build /millrace /usr/bin/millrace
USER millrace
WORKDIR /var/lib/millrace
VOLUME /var/lib/millrace
EXPOSE 4340 4341
ENTRYPOINT ["millrace"]
CMD ["hub"]
