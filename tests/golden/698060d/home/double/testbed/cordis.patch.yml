- id: credentials
  config:
    path: /home/user/keys/credentials.yaml
