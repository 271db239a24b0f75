# For chunkline-watch@outgoing, which sends what appears in /srv/chunkline/outgoing. Copy this to /etc/chunkline.
# The keys are the flags of chunkline watch.
brokers: kafka.example.com:9092
# command-config: /etc/chunkline/client.properties
# prefix: "{host}"
# exclude: ["*.tmp"]
# after: delete
