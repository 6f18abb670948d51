\echo Use "ALTER EXTENSION gpuann UPDATE" to load this file. \quit

-- For the columns after the vector. They need no operators: a scan knows those of each type's B-tree.

CREATE OPERATOR CLASS bool_ops DEFAULT FOR TYPE pg_catalog.bool USING gpuann
    AS STORAGE pg_catalog.bool;
CREATE OPERATOR CLASS int2_ops DEFAULT FOR TYPE pg_catalog.int2 USING gpuann
    AS STORAGE pg_catalog.int2;
CREATE OPERATOR CLASS int4_ops DEFAULT FOR TYPE pg_catalog.int4 USING gpuann
    AS STORAGE pg_catalog.int4;
CREATE OPERATOR CLASS int8_ops DEFAULT FOR TYPE pg_catalog.int8 USING gpuann
    AS STORAGE pg_catalog.int8;
CREATE OPERATOR CLASS date_ops DEFAULT FOR TYPE pg_catalog.date USING gpuann
    AS STORAGE pg_catalog.date;
CREATE OPERATOR CLASS timestamp_ops DEFAULT FOR TYPE pg_catalog.timestamp USING gpuann
    AS STORAGE pg_catalog.timestamp;
CREATE OPERATOR CLASS timestamptz_ops DEFAULT FOR TYPE pg_catalog.timestamptz USING gpuann
    AS STORAGE pg_catalog.timestamptz;
CREATE OPERATOR CLASS uuid_ops DEFAULT FOR TYPE pg_catalog.uuid USING gpuann
    AS STORAGE pg_catalog.uuid;
CREATE OPERATOR CLASS text_ops DEFAULT FOR TYPE pg_catalog.text USING gpuann
    AS STORAGE pg_catalog.text;
CREATE OPERATOR CLASS enum_ops DEFAULT FOR TYPE pg_catalog.anyenum USING gpuann
    AS STORAGE pg_catalog.anyenum;

CREATE FUNCTION gpuann_search(index regclass, queries @extschema:vector@.vector[], k integer,
                              filters pg_catalog.jsonb[])
    RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
CREATE FUNCTION gpuann_search(index regclass, queries @extschema:vector@.halfvec[], k integer,
                              filters pg_catalog.jsonb[])
    RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;

CREATE FUNCTION gpuann_recall(index regclass, queries @extschema:vector@.vector[],
                              k integer DEFAULT 10,
                              filters pg_catalog.jsonb[] DEFAULT ARRAY['{}'::pg_catalog.jsonb])
    RETURNS float8 AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
CREATE FUNCTION gpuann_recall(index regclass, queries @extschema:vector@.halfvec[],
                              k integer DEFAULT 10,
                              filters pg_catalog.jsonb[] DEFAULT ARRAY['{}'::pg_catalog.jsonb])
    RETURNS float8 AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;

CREATE FUNCTION gpuann_prewarm(index regclass) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

-- The view is replaced and not dropped, since other views may rest on it.

ALTER FUNCTION gpuann_index_status(regclass) RENAME TO gpuann_index_status_1_0;

CREATE FUNCTION gpuann_index_status(index regclass)
    RETURNS TABLE (rows bigint, trained boolean, lists integer, probes integer, state text,
                   device text, loaded_rows bigint, gpu_bytes bigint, host_bytes bigint,
                   searches bigint, merged_searches bigint, holds text, encoded_rows bigint,
                   loads bigint, evictions bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED ROWS 1;

CREATE OR REPLACE VIEW gpuann_indexes AS
    SELECT i.indexrelid::regclass AS index_name, i.indrelid::regclass AS table_name, status.*
    FROM pg_catalog.pg_index i
    JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
    JOIN pg_catalog.pg_am am ON am.oid = c.relam
    CROSS JOIN LATERAL gpuann_index_status(c.oid) status
    WHERE am.amname = 'gpuann';

DROP FUNCTION gpuann_index_status_1_0(regclass);
