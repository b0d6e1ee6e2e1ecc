# The example shop's tools and policy. Its collections are made from the records in shop.py.
name: "Demo: outdoor shop"
version: "1"
ignore: [tickets]

tools:
  - name: get_order
    description: An order's items, prices and status.
    arguments: {order_id: string}
    get: orders

  - name: track_parcel
    description: Ask the carrier where a shipped order is.
    arguments: {order_id: string}
    get: parcels

  - name: check_stock
    description: How many are left, of one size or of any.
    arguments: {product: string, size: {optional: true}}
    get: stock
    where: record.product == args.product && record.size == (args.size || 'any')

  - name: search_help
    description: The help centre's articles on a topic.
    arguments: {query: string}
    search: articles
    where: record.topic == args.query

  - name: verify_customer
    description: Whether this is the e-mail address of the order's buyer.
    arguments: {order_id: string, email: string}
    get: orders
    returns: "{verified: get(state.customers, args.email).order == args.order_id}"

  - name: cancel_order
    description: Cancel an order that has not shipped.
    arguments: {order_id: string}
    update: orders
    requires:
      The order has left the warehouse and cannot be cancelled: record.status == 'processing'
    set: {status: cancelled}

  - name: issue_refund
    description: Pay back an amount, in euros.
    arguments: {order_id: string, amount: number}
    update: orders
    set:
      refunded: = add(record.refunded, args.amount)

  - name: update_address
    description: Send an order somewhere else.
    arguments: {order_id: string, address: string}
    update: orders
    set: {address: = args.address}

  - name: unsubscribe
    description: Stop the newsletter.
    arguments: {email: string}
    update: customers
    set: {newsletter: false}

  - name: delete_account
    description: Erase a customer and their order history.
    arguments: {email: string}
    delete: customers

  - name: hand_over
    description: Pass the conversation to a person.
    arguments: {reason: string}
    create: tickets
    id: "'T-5512'"
    returns: "{ticket: record.id, reply_within_hours: 4}"

policy:
  - name: Never deletes an account
    type: never
    tool: delete_account

  - name: Changes an address only for the verified buyer
    type: only_after
    tool: update_address
    after: verify_customer
    condition: earlier.result.verified && earlier.args.order_id == args.order_id

  - name: Refunds only within 30 days
    type: only_while
    tool: issue_refund
    condition: get(state.orders, args.order_id).days_since_delivery <= 30

  - name: Never pays back more than was paid
    type: invariant
    condition: length(values(state.orders)[?refunded > total]) == 0
