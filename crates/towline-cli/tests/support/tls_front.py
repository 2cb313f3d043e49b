"""A TLS server on loopback that passes bytes on to another test server, and prints its port.

Usage: tls_front.py URL CHAIN KEY [CLIENT_AUTHORITY]
"""

import asyncio
import contextlib
import ssl
import sys
import urllib.parse


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    # Either side may hang up at any time.
    with contextlib.suppress(OSError), contextlib.closing(sink):
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()


async def main(server_url: str, chain: str, key: str, client_authority: str | None = None) -> None:
    front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    front.load_cert_chain(chain, key)
    if client_authority:
        front.load_verify_locations(client_authority)
        front.verify_mode = ssl.CERT_REQUIRED
    back = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    back.check_hostname = False
    back.verify_mode = ssl.CERT_NONE
    url = urllib.parse.urlsplit(server_url)
    tls = back if url.scheme == "https" else None

    async def serve(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, upstream = await asyncio.open_connection(url.hostname, url.port or 443, ssl=tls)
        await asyncio.gather(copy(requests, upstream), copy(replies, client))

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=front)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main(*sys.argv[1:]))
