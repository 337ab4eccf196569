FROM rust:1-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --release --locked --package taintctl

# The binary is static, and in a pod it trusts only the cluster's own authority.
FROM scratch
COPY --from=build /source/target/release/taintctl /taintctl
USER 65532:65532
ENTRYPOINT ["/taintctl"]
