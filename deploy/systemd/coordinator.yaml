# For chunkline-coordinator. Copy this to /etc/chunkline on three machines, and give each its own id and certificate.
# The keys are the flags of chunkline coordinator.
id: c1
listen: ":7400"
peers: {c1: "c1.example.com:7400", c2: "c2.example.com:7400", c3: "c3.example.com:7400"}
token-file: /etc/chunkline/token
tls-ca: /etc/chunkline/ca.pem
tls-cert: /etc/chunkline/c1.pem
tls-key: /etc/chunkline/c1.key
