# An image that you have built from the project's Dockerfile, with its tag.
image: ""

# The name of a Secret, whose keys become files in /etc/millrace/secrets:
#   admin-password  the password of admin
#   secret-key      from openssl rand -hex 32; without it the repository cannot be read
#   pgpass          optional: the passwords of PostgreSQL servers, the repository among them
# Definitions can read further keys, as in ${file:/etc/millrace/secrets/shop-password}.
secret: ""

# The text of a millrace.yaml, which is given to --config.
config: ""

# More than one needs repository and logStore.
replicas: 1
# A postgres:// URL without its password. Default: a SQLite file in the volume.
repository: ""
# A URL of S3, Azure Blob or SFTP. With it, the pods are the nodes of a cluster.
logStore: ""

# The name of a Secret of the type kubernetes.io/tls. Without it, both ports speak in the clear.
tlsSecret: ""

# More flags of millrace hub, and more variables.
args: []
env: []

storage:
  size: 20Gi
  className: ""

resources: {}
