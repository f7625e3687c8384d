FROM python:3.11-slim-bookworm AS build
# Which extras of pyproject.toml to install. `notify,explain,deep` is all of them.
ARG EXTRAS=notify
WORKDIR /src
COPY . .
RUN python -m venv /opt/forewarn \
    && /opt/forewarn/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/forewarn /opt/forewarn
COPY docker/forewarn.yml /etc/forewarn/forewarn.yml
# COPY keeps the clone's permissions, which under a strict umask would shut out the image's user.
RUN chmod -R a+rX /etc/forewarn && install -d /home/forewarn && install -d -o 65532 -g 65532 /var/lib/forewarn
# With USER and HOME set, SSH works under a uid with no passwd entry. Caches go to /tmp: the root may be read-only.
ENV PATH=/opt/forewarn/bin:$PATH \
    USER=forewarn \
    HOME=/home/forewarn \
    XDG_STATE_HOME=/var/lib \
    XDG_CACHE_HOME=/tmp \
    MPLCONFIGDIR=/tmp/matplotlib
USER 65532:65532
EXPOSE 10190 10191
ENTRYPOINT ["forewarn"]
CMD ["run", "--config", "/etc/forewarn/forewarn.yml"]
