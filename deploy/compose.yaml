# The server on an S3 store of its own. See "Docker" in docs/operations.md.
#
#   export S3_SECRET=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml up

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: lake
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?Set S3_SECRET to a password for the store}

services:
  paimon-flight:
    build: ..
    command:
      - --warehouse=s3://lake/warehouse
      - --conf=spark.sql.catalog.paimon.s3.endpoint=http://s3:8333
      - --conf=spark.sql.catalog.paimon.s3.path.style.access=true
    environment:
      <<: *s3-keys
      AWS_EC2_METADATA_DISABLED: "true"
    ports: ["127.0.0.1:32010:32010"]
    volumes: ["server:/data"]
    mem_limit: 4g
    stop_grace_period: 30s
    depends_on:
      bucket:
        condition: service_completed_successfully

  s3:
    # Commits rely on conditional writes, which are not atomic in some earlier releases.
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -ip=s3 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=100 -s3
    environment: *s3-keys
    volumes: ["s3:/data"]

  bucket:
    image: curlimages/curl:8.11.1
    entrypoint: [sh, -c]
    command:
      - |
        s3() { curl --fail --silent --aws-sigv4 aws:amz:us-east-1:s3 --user "lake:$$AWS_SECRET_ACCESS_KEY" "$$@" http://s3:8333/lake; }
        until s3 --head || s3 --request PUT; do sleep 1; done
    environment: *s3-keys
    depends_on: [s3]

volumes:
  server:
  s3:
