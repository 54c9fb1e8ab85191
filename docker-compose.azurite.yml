# Azure Storage and an inbox for local development:
#
#   docker compose -f docker-compose.azurite.yml up --detach
#   export CLOUDMAIL_STORE=UseDevelopmentStorage=true CLOUDMAIL_RELAY=smtp://127.0.0.1:1025
#
# Mail then shows at http://127.0.0.1:8025. Neither server has a secret login, so both stay on loopback.
name: cloudmail

services:
  azurite:
    image: mcr.microsoft.com/azure-storage/azurite:3.35.0
    command: >-
      azurite --disableTelemetry --silent --location /data
      --blobHost 0.0.0.0 --queueHost 0.0.0.0 --tableHost 0.0.0.0
    ports:
      - "127.0.0.1:10000:10000" # blob
      - "127.0.0.1:10001:10001" # queue
      - "127.0.0.1:10002:10002" # table
    volumes:
      - azurite:/data

  mailpit:
    image: axllent/mailpit:v1.30.1
    command: --disable-version-check --smtp-disable-rdns
    ports:
      - "127.0.0.1:1025:1025" # SMTP
      - "127.0.0.1:8025:8025" # inbox

volumes:
  azurite:
