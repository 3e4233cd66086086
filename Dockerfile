FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /code
COPY go.mod go.sum ./
COPY controller/go.mod controller/go.sum controller/
RUN go mod download && go -C controller mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make image-files IMAGE_FILES=/out VERSION=$VERSION

# This stage takes nothing but /out, so `make image` can build it offline from
# files that were made outside.
FROM scratch
COPY --from=build /out/ /
# The binary takes /src for the root of all sources, when it runs there.
ENV FISSION_KRM_CONTAINER=true PATH=/usr/local/bin
WORKDIR /src
USER 65534:65534
ENTRYPOINT ["fission-krm"]
