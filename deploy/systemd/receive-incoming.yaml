# For chunkline-receive@incoming, which delivers into /srv/chunkline/incoming. Copy this to /etc/chunkline.
# The keys are the flags of chunkline receive.
brokers: kafka.example.com:9092
# command-config: /etc/chunkline/client.properties
# keep-versions: 3
# listen: 127.0.0.1:7400
