# For chunkline-worker. Copy this to /etc/chunkline, and put variables such as AWS_SECRET_ACCESS_KEY into worker.env.
# The keys are the flags of chunkline worker.
brokers: kafka.example.com:9092
dest: s3://delivered
coordinators: [https://c1.example.com:7400, https://c2.example.com:7400, https://c3.example.com:7400]
token-file: /etc/chunkline/token
tls-ca: /etc/chunkline/ca.pem
