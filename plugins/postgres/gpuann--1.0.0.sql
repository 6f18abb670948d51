\echo Use "CREATE EXTENSION gpuann CASCADE" to load this file. \quit

CREATE FUNCTION gpuann_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE ACCESS METHOD gpuann TYPE INDEX HANDLER gpuann_handler;
COMMENT ON ACCESS METHOD gpuann IS 'vector index, searched on the GPU or the CPU';

-- An operator's strategy number is its GPUANN_METRIC_*. pgvector's names are qualified, so that
-- nothing in the schema that this is installed in can stand in for them.

CREATE OPERATOR CLASS vector_l2_ops DEFAULT FOR TYPE @extschema:vector@.vector USING gpuann AS
    OPERATOR 1 @extschema:vector@.<-> (@extschema:vector@.vector, @extschema:vector@.vector)
    FOR ORDER BY float_ops;
CREATE OPERATOR CLASS vector_ip_ops FOR TYPE @extschema:vector@.vector USING gpuann AS
    OPERATOR 2 @extschema:vector@.<#> (@extschema:vector@.vector, @extschema:vector@.vector)
    FOR ORDER BY float_ops;
CREATE OPERATOR CLASS vector_cosine_ops FOR TYPE @extschema:vector@.vector USING gpuann AS
    OPERATOR 3 @extschema:vector@.<=> (@extschema:vector@.vector, @extschema:vector@.vector)
    FOR ORDER BY float_ops;

CREATE OPERATOR CLASS halfvec_l2_ops DEFAULT FOR TYPE @extschema:vector@.halfvec USING gpuann AS
    OPERATOR 1 @extschema:vector@.<-> (@extschema:vector@.halfvec, @extschema:vector@.halfvec)
    FOR ORDER BY float_ops;
CREATE OPERATOR CLASS halfvec_ip_ops FOR TYPE @extschema:vector@.halfvec USING gpuann AS
    OPERATOR 2 @extschema:vector@.<#> (@extschema:vector@.halfvec, @extschema:vector@.halfvec)
    FOR ORDER BY float_ops;
CREATE OPERATOR CLASS halfvec_cosine_ops FOR TYPE @extschema:vector@.halfvec USING gpuann AS
    OPERATOR 3 @extschema:vector@.<=> (@extschema:vector@.halfvec, @extschema:vector@.halfvec)
    FOR ORDER BY float_ops;

CREATE FUNCTION gpuann_search(index regclass, queries @extschema:vector@.vector[], k integer)
    RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
CREATE FUNCTION gpuann_search(index regclass, queries @extschema:vector@.halfvec[], k integer)
    RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;

-- The two functions below are only for their views.

CREATE FUNCTION gpuann_index_status(index regclass)
    RETURNS TABLE (rows bigint, trained boolean, lists integer, probes integer, state text,
                   device text, loaded_rows bigint, gpu_bytes bigint, host_bytes bigint,
                   searches bigint, merged_searches bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED ROWS 1;

CREATE VIEW gpuann_indexes AS
    SELECT i.indexrelid::regclass AS index_name, i.indrelid::regclass AS table_name, status.*
    FROM pg_catalog.pg_index i
    JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
    JOIN pg_catalog.pg_am am ON am.oid = c.relam
    CROSS JOIN LATERAL gpuann_index_status(c.oid) status
    WHERE am.amname = 'gpuann';

CREATE FUNCTION gpuann_process_status()
    RETURNS TABLE (pid integer, device text, fallback_reason text, gpu_bytes bigint,
                   gpu_budget_bytes bigint, host_bytes bigint, host_budget_bytes bigint,
                   loaded_indexes integer)
    AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED ROWS 1;

CREATE VIEW gpuann_process AS SELECT * FROM gpuann_process_status();

GRANT SELECT ON gpuann_indexes, gpuann_process TO PUBLIC;
