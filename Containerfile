FROM rust:1-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --release --locked --package taintctl

# The binary is static. The shell is for a roll's hooks, and for its pods on the hosts.
FROM busybox:1.37.0-musl
# For a Prometheus behind a public authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/taintctl /taintctl
USER 65532:65532
ENTRYPOINT ["/taintctl"]
