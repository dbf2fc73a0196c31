version: v2
lint:
  use: [STANDARD, COMMENT_FIELD, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE]
  except:
    - SERVICE_SUFFIX # The public service is called Jobs.
    - RPC_REQUEST_RESPONSE_UNIQUE # Get, Watch and Cancel all answer with a JobStatus.
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use: [FILE]
