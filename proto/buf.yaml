version: v2
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_ENUM
    - COMMENT_MESSAGE
  except:
    # The folder names the Python package, and `stretto` is the SDK's.
    - PACKAGE_DIRECTORY_MATCH
breaking:
  use:
    - FILE
