# To use a binary that is built already, replace this stage: --build-context build=FOLDER. See scripts/stage-image.
FROM rust:1.95-bookworm AS build
RUN rustup target add x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/towline-cli --root /installed && scripts/stage-image /installed/bin/towline /

# This stage runs nothing, so any machine can build it for either architecture.
FROM debian:bookworm-slim
COPY --from=build /image/root/ /
COPY --from=build --chown=65532:65532 /image/state/ /var/lib/towline/
USER 65532:65532
ENV TOWLINE_STATE_DIR=/var/lib/towline
ENTRYPOINT ["towline"]
