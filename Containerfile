FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/towline-cli --root /installed

FROM debian:bookworm-slim
# Webhooks, SQS and S3 are checked against these.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /installed/bin/towline /usr/local/bin/
RUN install -d -o 65532 -g 65532 /var/lib/towline
USER 65532:65532
ENV TOWLINE_STATE_DIR=/var/lib/towline
ENTRYPOINT ["towline"]
