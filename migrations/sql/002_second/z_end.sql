DROP PROCEDURE {schema}.grant_to_holders;
