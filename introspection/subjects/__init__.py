"""Who answers the trials."""
