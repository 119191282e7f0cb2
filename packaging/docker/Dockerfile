# Yoke on an official PHP image. From the root of the checkout:
#   docker build -f packaging/docker/Dockerfile -t yoke .
# For workers as threads, add --build-arg PHP_IMAGE=php:8.4-zts-trixie
ARG PHP_IMAGE=php:8.4-cli-trixie

FROM ${PHP_IMAGE} AS build
WORKDIR /usr/src/yoke
COPY . .
RUN scripts/build --php-config /usr/local/bin/php-config && cmake --install build --strip --prefix /opt/yoke

FROM ${PHP_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        libbrotli1 libdeflate0 libjansson4 libnghttp2-14 libuv1 libzstd1 media-types \
    && rm -rf /var/lib/apt/lists/*
# Without a php.ini, PHP shows its errors to clients.
RUN cp "$PHP_INI_DIR/php.ini-production" "$PHP_INI_DIR/php.ini"
COPY --from=build /opt/yoke/bin/ /usr/local/bin/
COPY --from=build /opt/yoke/share/yoke/ /usr/local/share/yoke/
RUN yoke --version

ENV LISTEN_ADDR=:8080 INTERNAL_ADDR=:9090
EXPOSE 8080
WORKDIR /var/www/html
# www-data, by number, so that Kubernetes can tell that it is not root.
USER 33:33
HEALTHCHECK --interval=10s --start-period=60s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:9090/readyz"]
CMD ["yoke", "serve"]
