void gapi_pipeline(void) {}
